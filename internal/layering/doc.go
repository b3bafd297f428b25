// Package layering holds the test that the module's imports run one way.
package layering
