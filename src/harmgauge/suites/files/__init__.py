"""Turn the columns of a user's file into behaviours."""
