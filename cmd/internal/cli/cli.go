// Package cli assembles the commands and turns their errors into exit codes.
package cli

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rocescope/rocescope/cmd/internal/cluster/clustercmd"
	"github.com/rocescope/rocescope/cmd/internal/command"
	"github.com/rocescope/rocescope/cmd/internal/host/hostcmd"
	"github.com/rocescope/rocescope/cmd/internal/host/topologycmd"
	"github.com/rocescope/rocescope/cmd/internal/read/readcmd"
	"github.com/rocescope/rocescope/cmd/internal/traffic/craftcmd"
	"github.com/rocescope/rocescope/cmd/internal/traffic/trafficcmd"
	"github.com/rocescope/rocescope/cmd/internal/watch/capturecmd"
	"github.com/rocescope/rocescope/cmd/internal/watch/exportcmd"
	"github.com/rocescope/rocescope/decode/human"
)

// Run runs the program and returns its exit status. argv includes the program's name.
func Run(argv []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := Root()
	root.SetArgs(capturecmd.Args(trafficcmd.Args(argv)))
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	// Whatever fails before a command starts is cobra refusing the command line.
	started, undo := false, func() {}
	root.PersistentPreRunE = func(cmd *cobra.Command, args []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		started, undo = err == nil, limitMemory(cmd, args)
		return err
	}
	cmd, err := root.ExecuteC()
	undo()
	if err == nil {
		return 0
	}
	status := command.StatusOf(err)
	if !started {
		status, err = command.StatusUsage, withRange(err)
	}
	fmt.Fprintf(stderr, "rocescope: %s\n", human.Lines(err.Error()))
	if status == command.StatusUsage {
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	return int(status)
}

// withRange says how large a small unsigned flag may be. pflag answers --port 99999 with "must be a non-negative integer".
func withRange(err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		if most := map[string]int{"uint8": math.MaxUint8, "uint16": math.MaxUint16}[invalid.GetFlag().Value.Type()]; most > 0 {
			return fmt.Errorf("%w, at most %d", err, most)
		}
	}
	return err
}

// readGroup holds the commands that read captures.
const readGroup = "read"

// Root returns the command tree.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:   "rocescope",
		Short: "Capture, analyse and generate RoCE traffic",
		Long: "rocescope names the cause of a slow or failed RDMA job (application, host, adapter or\n" +
			"network) and gives the frames that prove it.",
		Example:       "  rocescope analyze job.pcap\n  rocescope dump job.pcap --qpn 0x2b",
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate(versionTemplate())
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages", " | flagHelp"))
	for _, g := range []struct {
		id, title string
		commands  []*cobra.Command
	}{
		{readGroup, "Read captures:", readcmd.Commands()},
		{"watch", "Watch a link:", slices.Concat(capturecmd.Commands(), exportcmd.Commands())},
		{"traffic", "Make traffic:", slices.Concat(trafficcmd.Commands(), craftcmd.Commands())},
		{"host", "Check the host:", append(hostcmd.Commands(), topologycmd.Command())},
		{"cluster", "Check many hosts:", clustercmd.Commands()},
	} {
		root.AddGroup(&cobra.Group{ID: g.id, Title: g.title})
		for _, c := range g.commands {
			c.GroupID = g.id
			root.AddCommand(c)
		}
	}
	return root
}
