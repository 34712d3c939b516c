package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/microsoft/typescript-go/internal/ast"
	"github.com/microsoft/typescript-go/internal/compiler"
	"github.com/microsoft/typescript-go/internal/sourcemap"
)

// positions makes the comment by which the JavaScript guest gives code the lines and columns of its
// source; guests/js/src/engine/positions.h has the form. A mapping that follows from the one before
// it is left out.
func positions(lines []string, mappings string) string {
	var out strings.Builder
	var last [4]int
	line, units, bytes := -1, 0, 0
	for m := range sourcemap.DecodeMappings(mappings).Values() {
		if !m.IsSourceMapping() || m.GeneratedLine >= len(lines) {
			continue
		}
		if m.GeneratedLine != line {
			line, units, bytes = m.GeneratedLine, 0, 0
		}
		for units < int(m.GeneratedCharacter) && bytes < len(lines[line]) {
			char, size := utf8.DecodeRuneInString(lines[line][bytes:])
			units, bytes = units+utf16.RuneLen(char), bytes+size
		}
		next := [4]int{line + 1, bytes + 1, m.SourceLine + 1, int(m.SourceCharacter) + 1}
		if next[0] != last[0] || next[2] != last[2] || next[1]-last[1] != next[3]-last[3] {
			fmt.Fprintf(&out, "%07x%07x%07x%07x", next[0], next[1], next[2], next[3])
			last = next
		}
	}
	return fmt.Sprintf("\n//%s%07x#positions", out.String(), out.Len()/28)
}

// An enum adds to what its name already holds, but one that a later run declares again is new.
func resetEnums(lines []string, file *ast.SourceFile) {
	var names []string
	for _, statement := range file.Statements.Nodes {
		if ast.IsEnumDeclaration(statement) && !ast.HasSyntacticModifier(statement, ast.ModifierFlagsAmbient) {
			names = append(names, statement.Name().Text())
		}
	}
	for i := 0; i+1 < len(lines) && names != nil; i++ {
		name, isVariable := strings.CutPrefix(strings.TrimPrefix(lines[i], "export "), "var ")
		name = strings.TrimSuffix(name, ";")
		if isVariable && lines[i+1] == "(function ("+name+") {" && slices.Contains(names, name) {
			lines[i] = strings.TrimSuffix(lines[i], ";") + " = void 0;"
		}
	}
}

func emitFile(program *compiler.Program, file *ast.SourceFile, isRun bool) string {
	var code string
	result := program.Emit(context.Background(), compiler.EmitOptions{
		TargetSourceFile: file,
		EmitOnly:         compiler.EmitOnlyJs,
		WriteFile: func(name, text string, data *compiler.WriteFileData) error {
			if !strings.HasSuffix(name, ".map") {
				code = text[:data.SourceMapUrlPos]
			}
			return nil
		},
	})
	if result.EmitSkipped || len(result.SourceMaps) != 1 {
		panic("tsgo wrote no JavaScript for " + file.FileName())
	}
	lines := strings.Split(code, "\n")
	if isRun {
		resetEnums(lines, file)
	}
	return strings.Join(lines, "\n") + positions(lines, result.SourceMaps[0].SourceMap.Mappings)
}
