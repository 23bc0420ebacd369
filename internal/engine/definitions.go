package engine

import "pvebox/internal/definition/store"

// Definitions is the store of environment definitions in the engine's NetBox.
func (e *Engine) Definitions() store.Store { return store.Store{NetBox: e.netbox, Now: e.options.Now} }
