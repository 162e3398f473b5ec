"""The folder tools, and the one path check behind them."""
