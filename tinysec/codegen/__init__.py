"""An integer graph to C."""
