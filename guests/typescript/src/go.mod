module github.com/microsoft/typescript-go/ortet

go 1.26

require (
	github.com/evanw/esbuild v0.28.2
	github.com/microsoft/typescript-go v0.0.0-20260708042240-2bd066d87f5b
)

require (
	github.com/go-json-experiment/json v0.0.0-20260623181947-01eb4420fa68 // indirect
	github.com/klauspost/cpuid/v2 v2.2.10 // indirect
	github.com/zeebo/xxh3 v1.1.0 // indirect
	golang.org/x/sync v0.21.0 // indirect
	golang.org/x/sys v0.46.0 // indirect
	golang.org/x/text v0.38.0 // indirect
)
