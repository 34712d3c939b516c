package main

// A check sees earlier runs as modules, from which it imports the names that it uses. Their texts are
// in a file of the sandbox, which the JavaScript guest writes during each run. So they fork, save,
// replay and roll back with the values that they describe.

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/microsoft/typescript-go/internal/ast"
	"github.com/microsoft/typescript-go/internal/json"
)

const (
	historyFile   = "/var/lib/typescript/runs.jsonl"
	earlierPrefix = "<earlier-"
	// Each time that the file grows past a multiple of this, what no name needs is dropped.
	historyStep = 128 << 10
)

// An entry is one line of the file: a run that declared something.
type entry struct {
	Folder    string   `json:"folder"`
	Code      string   `json:"code"`
	Variables []string `json:"variables"` // those that can be assigned to
	Others    []string `json:"others"`
	Uses      []string `json:"uses"` // all other names that it mentions
}

type history []entry

type summary struct {
	entry
	// Imports that a later run may want, though this one makes no use of their values.
	keptImports []string
}

// boundNames collects the names in a binding pattern or an import clause.
func boundNames(names []string, node *ast.Node) []string {
	switch {
	case node == nil:
		return names
	case ast.IsIdentifier(node):
		return append(names, node.Text())
	case ast.IsBindingPattern(node), ast.IsNamedImports(node):
		for _, element := range node.Elements() {
			names = boundNames(names, element.Name())
		}
		return names
	case ast.IsImportClause(node):
		return boundNames(boundNames(names, node.Name()), node.AsImportClause().NamedBindings)
	case ast.IsNamespaceImport(node):
		return boundNames(names, node.Name())
	}
	return names
}

func summarize(file *ast.SourceFile) summary {
	run := summary{entry: entry{Folder: path.Dir(file.FileName()), Code: validText(file.Text())}}
	var imported []string
	for _, statement := range file.Statements.Nodes {
		switch {
		case ast.IsVariableStatement(statement):
			list := statement.AsVariableStatement().DeclarationList
			names := &run.Variables
			if list.Flags&ast.NodeFlagsConstant != 0 {
				names = &run.Others
			}
			for _, declaration := range list.AsVariableDeclarationList().Declarations.Nodes {
				*names = boundNames(*names, declaration.Name())
			}
		case ast.IsImportDeclaration(statement):
			names := boundNames(nil, statement.AsImportDeclaration().ImportClause)
			imported = append(imported, names...)
			// Of a file's exports tsgo knows which are types, and drops those all the same.
			if from := statement.ModuleSpecifier(); ast.IsStringLiteral(from) && isPath(from.Text()) {
				run.keptImports = append(run.keptImports, names...)
			}
		case ast.IsImportEqualsDeclaration(statement):
			imported = boundNames(imported, statement.Name())
		case !ast.IsGlobalScopeAugmentation(statement):
			run.Others = boundNames(run.Others, statement.Name())
		}
	}
	run.Others = append(run.Others, imported...)

	mentions := map[string]int{}
	walk(file.AsNode(), func(node *ast.Node) {
		if ast.IsIdentifier(node) && !(ast.IsPropertyAccessExpression(node.Parent) && node.Parent.Name() == node) {
			mentions[node.Text()]++
		}
	})
	for _, name := range imported {
		if mentions[name] == 1 && !slices.Contains(run.keptImports, name) {
			run.keptImports = append(run.keptImports, name)
		}
	}
	for _, name := range run.names() {
		delete(mentions, name)
	}
	run.Uses = sortedKeys(mentions)
	return run
}

func (e entry) names() []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(e.Variables, e.Others))))
}

// exportsOf exports each name under one that no export of the code's own can have.
func exportsOf(names []string) string {
	var out strings.Builder
	for _, name := range names {
		fmt.Fprintf(&out, "\n;export { %s as %s$kept };", name, name)
	}
	return out.String()
}

// readHistory passes over broken lines, since the sandbox's code may write anything there.
func readHistory(files runFiles) (past history) {
	text, _ := files.ReadFile(historyFile)
	for line := range strings.Lines(text) {
		var e entry
		if json.Unmarshal([]byte(line), &e) == nil {
			past = append(past, e)
		}
	}
	return past
}

// owners gives for each run the earlier run that last declared each name that it uses, and then the
// last owner of every name.
func (h history) owners() (used []map[string]int, last map[string]int) {
	last = map[string]int{}
	for i, e := range h {
		used = append(used, map[string]int{})
		for _, name := range e.Uses {
			if owner, isKnown := last[name]; isKnown {
				used[i][name] = owner
			}
		}
		for _, name := range e.names() {
			last[name] = i
		}
	}
	return used, last
}

// spread marks all the runs that the marked ones use.
func spread(needed []bool, used []map[string]int) {
	for i := len(needed) - 1; i >= 0; i-- {
		for _, owner := range used[i] {
			needed[owner] = needed[owner] || needed[i]
		}
	}
}

// link makes the files of a check. What it adds to a run comes after the code, which keeps its places.
func (h history) link(now entry, own string) sources {
	all := append(h, now)
	used, _ := all.owners()
	needed := make([]bool, len(all))
	needed[len(h)] = true
	spread(needed, used)
	nameOf := func(i int) string { return path.Join("/", all[i].Folder, fmt.Sprint(earlierPrefix, i, ">.ts")) }
	files := sources{}
	for i, e := range all {
		if !needed[i] {
			continue
		}
		var text strings.Builder
		text.WriteString(e.Code)
		for _, name := range sortedKeys(used[i]) {
			form := "\n;import { %[1]s$kept as %[1]s } from %[2]q;"
			if slices.Contains(all[used[i][name]].Variables, name) {
				form = "\n;declare var %[1]s: typeof import(%[2]q).%[1]s$kept;"
			}
			fmt.Fprintf(&text, form, name, nameOf(used[i][name]))
		}
		if i == len(h) {
			files[own] = text.String()
		} else {
			files[nameOf(i)] = text.String() + exportsOf(e.names())
		}
	}
	return files
}

func (e entry) line() string {
	text, _ := json.Marshal(e)
	return string(text) + "\n"
}

// remember tells the guest what to add to the file, or what to replace it with.
func remember(files runFiles, now entry) record {
	if len(now.names()) == 0 {
		return nil
	}
	line, size := now.line(), 0
	if info := files.FS.Stat(files.root + historyFile); info != nil {
		size = int(info.Size())
	}
	if size/historyStep == (size+len(line))/historyStep {
		return record{"file": historyFile, "append": line}
	}
	all := append(readHistory(files), now)
	used, last := all.owners()
	needed := make([]bool, len(all))
	for _, owner := range last {
		needed[owner] = true
	}
	spread(needed, used)
	var text strings.Builder
	for i, e := range all {
		if needed[i] {
			text.WriteString(e.line())
		}
	}
	return record{"file": historyFile, "replace": text.String()}
}
