"""The figures that the paper (arXiv 2510.08222) gives, in % of puzzles solved unless said."""

METHOD_NAMES = {
    "transformer": "Transformer",
    "block_universal": "Block Universal Transformer",
    "recurrent_depth": "Recurrent Depth",
    "hrm": "HRM",
    "reflective": "Reflective Model",
    "flattened_reflective": "Flattened Reflective Model",
    "no_self_refinement": "No Self-Refinement",
    "no_reflection": "No Reflection",
    "mixture2": "Mixture (2 Reflections)",
    "mixture4": "Mixture (4 Reflections)",
    "separate_function": "Separate Function",
    "sr2": "SR²",
    "trm": "TRM",
}
TASK_NAMES = {"sudoku": "Sudoku", "maze": "Maze", "arc1": "ARC-1", "arc2": "ARC-2"}

# Tables 1 and 3, with the digits as printed.
ACCURACY = {
    "transformer": {"sudoku": "1.17", "maze": "0", "arc1": "21.0", "arc2": "0"},
    "block_universal": {"sudoku": "0", "maze": "30.4"},
    "recurrent_depth": {"sudoku": "42.52", "maze": "48.4"},
    "hrm": {"sudoku": "55.0", "maze": "74.5", "arc1": "40.3", "arc2": "5.0"},
    "reflective": {"sudoku": "53.12", "maze": "70.8"},
    "sr2": {"sudoku": "66.63", "maze": "93.7", "arc1": "44.3", "arc2": "6.7"},
    "no_self_refinement": {"sudoku": "53.11"},
    "no_reflection": {"sudoku": "0"},
    "mixture2": {"sudoku": "63.32"},
    "mixture4": {"sudoku": "55.25"},
    "separate_function": {"sudoku": "59.76"},
    "flattened_reflective": {"sudoku": "53.75"},
    "trm": {"sudoku": "87.4", "maze": "85.3", "arc1": "44.6", "arc2": "7.8"},
}
TRM_NOTE = (
    "TRM's published figures are from its own paper (arXiv 2510.04871). "
    "Its Sudoku figure is for its MLP variant, model.mixer=mlp."
)

# Table 2, on 8 AMD MI210: updates a second, GB for each device, puzzles a second.
EFFICIENCY = {
    "transformer": ("21.39", "3.024", "7489.6"),
    "hrm": ("10.57", "3.231", "1487.7"),
    "sr2": ("14.73", "3.950", "2073.6"),
}
