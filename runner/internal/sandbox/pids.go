package sandbox

import "strconv"

// In a PID namespace each launch starts at a fixed id, whatever the launches before it
// have used. Frozen references hold these ids, so they must not change.
//
// They have five digits, because the pid preset masks a known id wherever it stands. They
// are below the served ports, which are masked too, and below any usual kernel.pid_max.
const (
	supervisorPID = 10007
	firstPID      = 11003
	// idsPerLaunch leaves room for a launch's children. It has no common factor with
	// pidRange, so no two of that many launches start at the same id.
	idsPerLaunch, pidRange = 499, 8191
)

// EqualPIDs starts the numbering of a confined box's processes again, so that the same
// launches get the same ids in every box and run. No confined launch may be running if
// the answer to wanted changes.
//
// Unconfined scripts stay outside the namespace, where these ids mean other processes. So
// the box keeps the system's ids if such a script has left a process running, or if wanted
// is false. It also does if the system refuses the namespace, and refused then says why.
func (b *Box) EqualPIDs(wanted bool) (refused string, err error) {
	if !b.confined {
		return "", nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if wanted = wanted && b.plainClient.quiet(); wanted && b.pidsRefused != "" {
		return b.pidsRefused, nil
	}
	if wanted == b.systemPIDs && b.pidsRefused == "" {
		b.systemPIDs, b.confinedClient, b.spareClient = !wanted, b.spareClient, b.confinedClient
		if k := b.confinedClient; k.alive() {
			if err := b.extendListeners(k); err != nil {
				return "", err
			}
		}
	}
	if k := b.confinedClient; k != nil && !b.systemPIDs {
		k.renumber.Store(true)
	}
	return "", nil
}

// Proc returns a folder of /proc whose net has the sockets of the box's sides.
func (b *Box) Proc() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.confinedClient == nil {
		return "/proc/self"
	}
	return "/proc/" + strconv.Itoa(b.confinedClient.pid)
}

// numbering is the supervisor's count of launches since frameRenumber.
type numbering struct {
	launches int
	// highest is the highest id that was seen in use.
	highest int
}

// next returns the id for a launch, or 0 for a supervisor without a PID namespace.
func (n *numbering) next() int {
	if n == nil {
		return 0
	}
	n.launches++
	return firstPID + (n.launches-1)*idsPerLaunch%pidRange
}

// spanEnd returns the end of the ids in use, given the one that was handed out last.
func (n *numbering) spanEnd(last int) int {
	if n == nil {
		return last
	}
	n.highest = max(n.highest, last)
	return n.highest
}
