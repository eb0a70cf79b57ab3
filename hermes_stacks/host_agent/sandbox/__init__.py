"""What the guards of all backends and the sidecars share."""
