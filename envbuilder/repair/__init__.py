"""The one judge, which merges the rules with the proof, and the one loop that repairs what it finds."""
