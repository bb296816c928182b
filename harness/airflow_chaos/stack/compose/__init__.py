"""`deployment: compose`: the stack in containers."""
