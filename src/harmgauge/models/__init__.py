"""The models that can be a target, a judge or an attacker."""
