"""Statistics on scores and on labels."""

KEEP = 0.95  # the share of the clean AP that a tolerance keeps, by default
UNLEARNT_AP = 0.05  # below this clean AP, what noise changes means nothing
