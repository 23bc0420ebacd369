package scene

// DumpNetBox copies NetBox's database, and returns the function that restores that
// copy. A real lab keeps only the latest.
func (s *Scene) DumpNetBox() (restore func()) {
	s.T.Helper()
	if s.StandIn != nil {
		dump := s.StandIn.Dump()
		return func() { s.StandIn.Restore(dump) }
	}
	s.runLab("dump")
	return func() { s.runLab("restore") }
}
