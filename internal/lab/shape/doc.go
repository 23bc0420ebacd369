// Package shape holds the tests of how the product's source is laid out.
package shape
