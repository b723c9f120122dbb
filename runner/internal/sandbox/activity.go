package sandbox

// Activity is what the processes of a box are doing at one moment.
type Activity uint8

const (
	// Vacant means that no process is left.
	Vacant Activity = iota
	// Waiting is also the answer of a system that does not tell.
	Waiting
	// Working means that a thread runs, or waits only for a core or the disk.
	Working
)

// Activity looks at everything that was launched in the box, daemons included.
func (b *Box) Activity() Activity {
	var supervisors []int
	b.mu.Lock()
	for _, k := range []*link{b.free, b.jailed} {
		if k != nil {
			supervisors = append(supervisors, k.cmd.Process.Pid)
		}
	}
	b.mu.Unlock()
	return activityOf(supervisors)
}

// posture is how the launched processes stand towards their terminal.
type posture uint8

const (
	// occupied means at work, or asleep on a timer.
	occupied posture = iota
	// resting means in a wait for something, which may be input.
	resting
	// reading means blocked in a read of the terminal. It is also the answer of a
	// system that does not tell.
	reading
)
