package sandbox

func activityOf([]int) Activity { return Waiting }

func launchedPosture() posture { return reading }
