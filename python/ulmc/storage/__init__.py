"""The file that holds a policy, and its earlier versions."""
