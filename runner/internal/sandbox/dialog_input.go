package sandbox

// dialogInput is the supervisor's end of a dialog. A descriptor that is not there is -1.
type dialogInput struct {
	master, slave int
	// pipeIn and pipeOut are the ends of stdin, if that is not the terminal.
	pipeIn, pipeOut int
	// pending has been typed, and did not fit yet.
	pending []byte
	closing bool
}
