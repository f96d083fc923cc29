from shoal.precompile.build import precompile

if __name__ == "__main__":
    precompile()
