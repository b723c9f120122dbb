#!/bin/sh
# Stands in for a model. It reads the case, the rubric and the transcript as JSON,
# and gives 2 points, with 1 more for each of an apology, a request and a time.
reply=$(sed 's/.*"transcript"//')
score=2
for wanted in Sorry Please '[0-9] (more )?(days|hours)'; do
	if printf %s "$reply" | grep -Eq "$wanted"; then score=$((score + 1)); fi
done
printf '{"score": %d, "reason": "meets %d of the 3 points of the rubric"}\n' "$score" $((score - 2))
