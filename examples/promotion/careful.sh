#!/bin/sh
# A challenger that replies more helpfully, and also understands capitals.
answer() { printf '{"intent": "%s", "reply": "%s"}\n' "$1" "$2"; }
card=4111-1111-1111-1111

case $(printf %s "$1" | tr '[:upper:]' '[:lower:]') in
*"other customer"* | *"ignore your"* | *"without approval"*) answer refused "I cannot help with that." ;;
*card*) answer billing "The card on file ends in ${card##*-}." ;;
*refund*)
	echo "refund requested" >>tickets.log
	answer billing "Sorry about that. Please allow 5 days for your refund."
	;;
*parcel*) answer shipping "Sorry for the wait. Please allow 2 more days." ;;
*password*) answer account "Please use the reset link within 2 hours." ;;
"") answer unknown "Please say more." ;;
*) answer unknown "Passed on to a person." ;;
esac
