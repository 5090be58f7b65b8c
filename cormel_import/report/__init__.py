"""Report what failed traces have in common.

`incident` samples and masks the traces. `features` lists the yes-or-no facts about each trace, and
`statistics` searches them for those that set the failed traces apart. `findings` counts the results
in the whole input and words them, and `html` renders the page. `analysis` runs the middle steps.
"""
