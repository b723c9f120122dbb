package sandbox

func activityOf([]int) Activity { return Waiting }

func launchedRest() (rests, sure bool) { return true, true }
