package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"odl/internal/linktest"
	"odl/internal/linktest/report"
)

func addJSONFlag(cmd *cobra.Command, value *bool) {
	cmd.Flags().BoolVar(value, "json", false, "print JSON")
}

// printJSON prints a value on one line, so that a series of them can be read as it comes.
func printJSON(cmd *cobra.Command, value any) error {
	return json.NewEncoder(cmd.OutOrStdout()).Encode(value)
}

// recorder writes each result as it comes, so that a later failure loses none.
type recorder struct {
	writers []func(linktest.Result) error
	file    *os.File
}

func (o *roleOptions) newRecorder(cmd *cobra.Command) (*recorder, error) {
	show := (&report.Table{To: cmd.OutOrStdout()}).Write
	if o.json {
		show = func(result linktest.Result) error { return printJSON(cmd, result) }
	} else if o.quiet {
		show = (&report.CSV{To: cmd.OutOrStdout()}).Write
	}
	r := &recorder{writers: []func(linktest.Result) error{show}}
	if o.csv != "" {
		var err error
		if r.file, err = os.Create(o.csv); err != nil {
			return nil, fmt.Errorf("--output: %w", err)
		}
		r.writers = append(r.writers, (&report.CSV{To: r.file}).Write)
	}
	return r, nil
}

func (r *recorder) record(results []linktest.Result) (err error) {
	for _, result := range results {
		for _, write := range r.writers {
			err = errors.Join(err, write(result))
		}
	}
	return err
}

func (r *recorder) close() error {
	if r.file == nil {
		return nil
	}
	return r.file.Close()
}

// checkWritable leaves a file as it was, or absent.
func checkWritable(name string) error {
	_, absent := os.Lstat(name)
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	file.Close()
	if absent != nil {
		return os.Remove(name)
	}
	return nil
}
