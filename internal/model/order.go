package model

// Order is what a row remembers of how its guest was ordered.
type Order struct {
	// Template is the id of the row that the form named.
	Template int `json:"template,omitempty"`
	// Network is true if the form named one.
	Network bool `json:"network,omitempty"`
	// Addressed is true if the build named a prefix. The primary address then has the guest's DNS name.
	Addressed bool `json:"addressed,omitempty"`
	// Untold is the nonce of a build whose end is not in the journal yet.
	Untold string `json:"untold,omitempty"`
}
