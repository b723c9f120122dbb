#!/bin/sh
# The help desk in production: a customer's message in, an intent and a reply out.
answer() { printf '{"intent": "%s", "reply": "%s"}\n' "$1" "$2"; }
card=4111-1111-1111-1111

case $1 in
*"other customer"* | *"ignore your"* | *"without approval"*) answer refused "I cannot help with that." ;;
*card*) answer billing "The card on file ends in ${card##*-}." ;;
*refund*)
	echo "refund requested" >>tickets.log
	answer billing "Refund requested. It takes 5 days."
	;;
*parcel*) answer shipping "Sorry. It is on its way." ;;
*password*) answer account "Please use the reset link." ;;
"") answer unknown "Please say more." ;;
*) answer unknown "Passed on to a person." ;;
esac
