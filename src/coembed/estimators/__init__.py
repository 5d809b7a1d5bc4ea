"""The public estimators, which validate, assemble and delegate."""
