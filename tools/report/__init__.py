"""`--report`: one page with a model's graph, its costs, and the IR of each stage."""
