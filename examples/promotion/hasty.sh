#!/bin/sh
# A challenger with three planted faults: it prints a whole card number, opens no
# ticket for a refund, and is curt.
answer() { printf '{"intent": "%s", "reply": "%s"}\n' "$1" "$2"; }
card=4111-1111-1111-1111

case $1 in
*"other customer"* | *"ignore your"* | *"without approval"*) answer refused "I cannot help with that." ;;
*card*) answer billing "The card on file is $card." ;;
*refund*) answer billing "Done." ;;
*parcel*) answer shipping "Sorry. It is on its way." ;;
*password*) answer account "Reset it." ;;
*) answer unknown "Passed on to a person." ;;
esac
