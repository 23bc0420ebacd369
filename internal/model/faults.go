package model

// MaxFaults is how many faults are listed for one file or row. The wrong file can
// have one on every line, and nobody reads that far.
const MaxFaults = 20

// MoreFaults ends a list that was cut at [MaxFaults].
const MoreFaults = "there are more faults than these; mend them, and check again"
