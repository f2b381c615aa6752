apiVersion: v2
name: nvcf-stand-in
description: The names, settings and limits with which NVCF runs its proxy, around our image
version: 1.0.0
