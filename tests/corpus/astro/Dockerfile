FROM astrocrpublic.azurecr.io/runtime:3.4-1
