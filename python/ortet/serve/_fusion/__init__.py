"""SandboxFusion's API: each request runs one program in a new sandbox."""
