"""What all components are built from. Nothing here knows a particular component, or the explorer's state."""
