package main

// The part of a sandbox's tsconfig.json that a run follows: the options that change what code does.

import (
	"path"
	"strings"

	"github.com/microsoft/typescript-go/internal/ast"
	"github.com/microsoft/typescript-go/internal/core"
	"github.com/microsoft/typescript-go/internal/diagnostics"
	"github.com/microsoft/typescript-go/internal/scanner"
	"github.com/microsoft/typescript-go/internal/tsoptions"
	"github.com/microsoft/typescript-go/internal/vfs"
)

// unlisted spares a run the search for all the files that a configuration includes.
type unlisted struct{ vfs.FS }

func (unlisted) GetAccessibleEntries(string) vfs.Entries { return vfs.Entries{} }

// configAbove gives the options of the nearest configuration, or nil.
func configAbove(files vfs.FS, folder string) *core.CompilerOptions {
	for ; !files.FileExists(path.Join(folder, configName)); folder = path.Dir(folder) {
		if folder == "/" {
			return nil
		}
	}
	config, _ := tsoptions.GetParsedCommandLineOfConfigFile(
		path.Join(folder, configName), &core.CompilerOptions{}, nil, newHost("/", unlisted{files}), nil)
	if config == nil {
		return nil
	}
	return config.CompilerOptions()
}

func follow(options, config *core.CompilerOptions) {
	if config != nil {
		options.ExperimentalDecorators = config.ExperimentalDecorators
		options.EmitDecoratorMetadata = config.EmitDecoratorMetadata
		options.UseDefineForClassFields = core.BoolToTristate(config.GetUseDefineForClassFields())
		options.JsxFactory, options.JsxFragmentFactory = config.JsxFactory, config.JsxFragmentFactory
	}
}

// lostDecorators are those of parameters, which tsgo drops in silence under the standard's rules.
func lostDecorators(file *ast.SourceFile, options *core.CompilerOptions) (all []*ast.Diagnostic) {
	if options.ExperimentalDecorators.IsTrue() || !strings.Contains(file.Text(), "@") {
		return nil
	}
	walk(file.AsNode(), func(node *ast.Node) {
		if node.Kind == ast.KindParameter && ast.HasDecorators(node) {
			place := core.NewTextRange(scanner.GetTokenPosOfNode(node, file, false), node.End())
			all = append(all, ast.NewDiagnostic(file, place, diagnostics.Decorators_are_not_valid_here))
		}
	})
	return all
}
