// SPDX-License-Identifier: MIT OR GPL-2.0

package main

var table [4096]int64

//go:noinline
func hot(n int) (sum int64) {
	for i := 0; i < n; i++ {
		sum += table[i&4095] // mark
	}
	return
}

func main() { table[0] = hot(1000) }
