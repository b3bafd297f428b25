// Package units writes quantities for people to read.
package units

import "fmt"

// Bytes writes a size in the largest binary unit that leaves a whole part.
func Bytes(bytes int64) string {
	if bytes > -1024 && bytes < 1024 {
		return fmt.Sprintf("%d B", bytes)
	}
	size, unit := float64(bytes)/1024, 0
	for ; size <= -1024 || size >= 1024; unit++ {
		size /= 1024
	}
	return fmt.Sprintf("%.2f %ciB", size, "KMGTPE"[unit])
}
