package pvesim

func (s *Sim) buildRoutes(Kind) []route { return nil }
func (s *Sim) userRoutes() []route      { return nil }
func (s *Sim) aclRoutes() []route       { return nil }
