package sandbox

func activityOf([]int) Activity { return Waiting }
