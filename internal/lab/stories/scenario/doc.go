// Package scenario holds the stories that pvebox must get right. Each is written
// once, and runs on the NetBox stand-in and on a real NetBox: see package scene.
package scenario
