"""The paper's experiments, as `ulmc reproduce` runs them and writes them up."""
