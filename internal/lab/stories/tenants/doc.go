// Package tenants has the stories in which a NetBox user who is limited to one
// tenant stays within the config's limits, or tries to cross them.
package tenants
