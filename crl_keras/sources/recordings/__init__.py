"""Users' own files: video, pictures, arrays, bags and tables. Nothing here imports PyBullet."""
