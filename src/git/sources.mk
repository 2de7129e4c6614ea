# All that touches a repository.
