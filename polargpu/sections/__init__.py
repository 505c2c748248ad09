"""One package for each question that a run answers. docs/architecture.md says how to add one."""
