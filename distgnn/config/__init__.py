"""From YAML and overrides to one validated, frozen job."""
