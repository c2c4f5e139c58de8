"""From a module or an ExportedProgram to an archive. This is imported only for one of those, so torch is loaded."""
