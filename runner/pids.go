package runner

// choosePIDs gives a confined side the same process ids in every run, where that is safe.
// It must follow the setup, and precede the side's first launch.
func (r *runState) choosePIDs() error {
	side := &r.side.config
	// These scripts run outside the namespace. There, an id that they read from the side's
	// pid file would belong to some other process. A reused server may meet them in any case.
	readsPIDs := r.c.Cleanup != "" || side.Cleanup != "" || len(r.c.Observe)+len(side.Observe) > 0 || r.side.reuses()
	refused, err := r.workspace.box.EqualPIDs(!readsPIDs && !r.session.options.SystemPIDs)
	if refused != "" {
		r.session.notify("unequal-pids", 0, "--confine cannot give the sides equal process ids here (%s); if a case prints one, add \"normalize: [pid]\"", refused)
	}
	return err
}
