"""Speed and memory beside other tools, as ratios in one run: python -m benchmarks"""
