// Package promise tries to break the promises of docs/safety.md: with a fault at
// every request, with races, with random histories and with hostile input.
//
// Its stories run on the stand-in. With PVEBOX_TEST_NETBOX=real a seeded sample
// of them runs on a real NetBox, and PVEBOX_TEST_LONG=1 adds the long runs.
package promise
