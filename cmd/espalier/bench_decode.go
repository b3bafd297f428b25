package main

import "github.com/spf13/cobra"

func newBenchDecodeCommand() *cobra.Command { return &cobra.Command{Use: "decode", Hidden: true} }
