"""`wakeline chat`: several sessions in one terminal."""
